
# These follow jq's own definitions, and keep scripts for jq 1.6 working.

def leaf_paths: paths(scalars);
def recurse_down: recurse;
def toarray: if type == "array" then . else [.] end;

def _ltrimstr($start): ltrimstr($start);
def _rtrimstr($stop): rtrimstr($stop);
def _are_strings($other): type == "string" and ($other | type) == "string";
def ltrimstr($start): if _are_strings($start) then _ltrimstr($start) end;
def rtrimstr($stop): if _are_strings($stop) then _rtrimstr($stop) end;

def _tonumber: tonumber;
def tonumber: if type == "string" then trim end | _tonumber;

def _reverse: reverse;
def reverse: if type == "string" then explode | _reverse | implode else _reverse end;

def from_entries:
  [.[] | {
    (first(.key, .k, .name, .Name, .K, .Key | values) // (.key | tojson) | tostring):
      (if has("value") then .value elif has("v") then .v else .Value end)
  }] | add // {};
def with_entries(f): to_entries | map(f) | from_entries;

# One result for each choice of replacements. That for the first match varies fastest.
def sub($pattern; replacement; $flags):
  def named: [.captures[] | select(.name) | {(.name): .string}] | add // {};
  . as $text
  | [match($pattern; $flags)] as $found
  | [0, ($found[] | .offset + .length)] as $ends
  | [($found | keys[]) as $i | $found[$i] | [$text[$ends[$i]:.offset] + (named | replacement)]]
  | . + [[$text[$ends[-1]:]]]
  | if all(length == 1) then map(.[0]) else reverse | combinations | reverse end
  | add;
def sub($pattern; replacement): sub($pattern; replacement; "");
def gsub($pattern; replacement; $flags): sub($pattern; replacement; "g" + $flags);
def gsub($pattern; replacement): sub($pattern; replacement; "g");
