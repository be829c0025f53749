# What jq has and jaq lacks or defines otherwise.

def del(f): delpaths([path(f)]);
def _modify(f; update): _update([path(f)]; update);
def _assign(f; $value): _modify(f; $value);
def setpath($path; $value): _update([$path]; $value);
def walk(f): (if type == "array" then map(walk(f)) elif type == "object" then .[] |= walk(f) end) | f;
def pick(f): . as $whole | reduce path(f) as $path (null; setpath($path; $whole | getpath($path)));
def leaf_paths: paths(scalars);
def recurse_down: recurse;

def from_entries:
  [.[] | {
    (first(.key, .k, .name, .Name, .K, .Key | values) // (.key | tojson) | tostring):
      (if has("value") then .value elif has("v") then .v else .Value end)
  }] | add // {};
def with_entries(f): to_entries | map(f) | from_entries;

def in(whole): . as $key | whole | has($key);
def inside(whole): . as $part | whole | contains($part);
def IN(candidates): . as $wanted | any(candidates; . == $wanted);
def IN(source; candidates): any(source == candidates; .);
def INDEX(rows; key): [rows | {(key | tostring): .}] | add // {};
def INDEX(key): INDEX(.[]; key);
def indices($part):
  if . == null then null
  elif type == "string" then _string_indices($part)
  else .[$part | if type == "array" then . else [.] end] end;
def index($part): indices($part)[0];
def rindex($part): indices($part)[-1];

def toarray: if type == "array" then . else [.] end;
def flatten($depth):
  if $depth < 0 then error("flatten depth must not be negative") end
  | [.[] | if type == "array" and $depth > 0 then flatten($depth - 1)[] end];
def flatten: flatten(infinite);
def reverse: if type == "string" then explode | reverse | implode else [.[range(length - 1; -1; -1)]] end;
def transpose: [range(map(length) | max // 0) as $column | map(.[$column])];
def ltrimstr($start):
  if type == "string" and ($start | type) == "string" and startswith($start) then .[($start | length):] end;
def rtrimstr($stop):
  if type == "string" and ($stop | type) == "string" and endswith($stop) then .[:length - ($stop | length)] end;

def fromstream(events):
  foreach events as $event ({};
    (if .done then {} end)
    | if ($event | length) == 2
      then setpath(["value"] + $event[0]; $event[1]) | .done = ($event[0] == [])
      else .done = (($event[0] | length) == 1) end;
    select(.done) | .value);

def _named: [.captures[] | select(.name) | {(.name): .string}] | add // {};
def _after($text): $text[(.[-1] | .offset + .length) // 0:];
def match($pattern; $flags): _match($pattern; $flags)[] | del(.before);
def test($pattern; $flags): _match($pattern; $flags) != [];
def capture($pattern; $flags): _match($pattern; $flags)[] | _named;
def match($pattern): ($pattern | toarray) as [$source, $flags] | match($source; $flags);
def test($pattern): ($pattern | toarray) as [$source, $flags] | test($source; $flags);
def capture($pattern): ($pattern | toarray) as [$source, $flags] | capture($source; $flags);
def scan($pattern; $flags):
  _match($pattern; "g" + $flags)[] | if .captures == [] then .string else [.captures[].string] end;
def scan($pattern): scan($pattern; null);
def split($pattern; $flags): . as $text | _match($pattern; "g" + $flags) | [.[].before, _after($text)];
def splits($pattern; $flags): split($pattern; $flags)[];
def splits($pattern): splits($pattern; null);
def sub($pattern; replacement; $flags):
  . as $text | _match($pattern; $flags) | [(.[] | .before + first(_named | replacement)), _after($text)] | add;
def sub($pattern; replacement): sub($pattern; replacement; null);
def gsub($pattern; replacement; $flags): sub($pattern; replacement; "g" + $flags);
def gsub($pattern; replacement): sub($pattern; replacement; "g");

def todateiso8601: strftime("%Y-%m-%dT%H:%M:%SZ");
def todate: todateiso8601;
def halt_error($code): (if type == "string" then . else tojson + "\n" end | stderr_empty), halt($code);
def halt_error: halt_error(5);

def _cells($format; quote):
  if type != "array" then error("\(type) (\(tojson)) cannot be \($format)-formatted, only array") end
  | map(if type == "string" then quote
        elif type == "array" or type == "object" then error("\(type) (\(tojson)) is not valid in a csv row") end);
def _replace($old; $new): . / $old | join($new);
def @uri: reduce ("!", "*", "'", "(", ")") as $kept (tostring | encode_uri; _replace($kept | encode_uri; $kept));
def @json: tojson;
def @csv: _cells("csv"; "\"" + _replace("\""; "\"\"") + "\"") | join(",");
def @tsv:
  _cells("tsv"; _replace("\\"; "\\\\") | _replace("\t"; "\\t") | _replace("\n"; "\\n") | _replace("\r"; "\\r"))
  | join("\t");
def @base64d: tostring | rtrimstr("\n") | . + ("=" * ((4 - length % 4) % 4) // "") | decode_base64;
