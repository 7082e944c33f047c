# HTCondor's own ClassAd library, apart from Roost's environment, to compare expressions with.
classad2="${XDG_CACHE_HOME:-$HOME/.cache}/roost-classad2"
if ! "$classad2/bin/python" -c 'import classad2' 2>/dev/null; then
    python3 -m venv "$classad2" && "$classad2/bin/pip" install -q htcondor==25.14.1
fi
export CLASSAD2_PYTHON="$classad2/bin/python"
