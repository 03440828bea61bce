#!/usr/bin/env bash
# Installs flumec in a clean environment and uses it outside the checkout: installed.sh PYTHON [wheel|git] [COMMAND...]
# A command given runs last, with that environment first on its PATH.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
"$1" -m venv "$place/env"
export PATH="$place/env/bin:$PATH" FLUMEC_HOME="$place/home"
unset PYTHONPATH
cd "$place"

if [ "${2:-wheel}" = git ]; then
    pip install --quiet --no-compile "git+file://$checkout"
else
    # From a copy, so that no earlier build's files get into the wheel.
    mkdir source
    (cd "$checkout" && cp -r flumec templates samples hadoop-docker setup.cfg pyproject.toml README.md LICENSE "$place/source")
    pip wheel --quiet --no-deps ./source
    rm -r source
    pip install --quiet --no-compile flumec-*.whl
fi

flumec --version
package=$(python -c 'import flumec; print(flumec.__path__[0])')
for folder in templates samples hadoop-docker; do
    diff -r -x __pycache__ "$checkout/$folder" "$package/${folder/-/_}"
done
test -f "$package/py.typed"
for sample in wordcount figure_1_2 star_join pagerank; do
    flumec run --quiet "samples/$sample.py" >/dev/null
    test -f "$(find "out/$sample" -name _SUCCESS -print -quit)"
done
flumec plan samples/weblog.py --format html >plan.html
grep -q '<svg' plan.html
flumec report last -o report.html
_FLUMEC_COMPLETE=complete_bash COMP_WORDS='flumec pl' COMP_CWORD=1 flumec | grep -qx plan
"${@:3}"
echo "flumec works as installed"
