#!/bin/bash
# Mends src/$MODULE.py with no model: tries one common slip after another, on one line after
# another, until the module's tests pass. It knows nothing of the fault but what the tests say.
set -u

# Each is PATTERN/REPLACEMENT, as sed takes it.
slips=(
    ' < / <= ' ' <= / < ' ' > / >= ' ' >= / > ' ' == / != ' ' != / == '
    ' + / - ' ' - / + ' ' and / or ' ' or / and '
)
source_file="src/$MODULE.py"
scratch="/tmp/$MODULE"

# Runs the tests against the copy of the module in directory $1.
passes() {
    PYTHONPATH="$1:/tests" python3 -m unittest "test_$MODULE" >"$scratch/log" 2>&1
}

mkdir -p "$scratch"
if passes /src; then
    echo "$source_file needs no change"
    exit 0
fi
grep -E '^(FAIL|ERROR):' "$scratch/log"

tries=0
for slip in "${slips[@]}"; do
    mapfile -t lines < <(grep -n -F -e "${slip%/*}" "$source_file" | cut -d : -f 1)
    for line in "${lines[@]}"; do
        tries=$((tries + 1))
        sed "${line}s/$slip/" "$source_file" >"$scratch/$MODULE.py"
        if passes "$scratch"; then
            echo "edit $tries makes the tests pass:"
            diff "$source_file" "$scratch/$MODULE.py"
            cp "$scratch/$MODULE.py" "$source_file"
            exit
        fi
    done
done
echo "none of $tries edits makes the tests of $source_file pass" >&2
exit 1
