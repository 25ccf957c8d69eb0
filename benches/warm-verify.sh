#!/usr/bin/env bash
# Verifying a loop's second lane, against a cold build and test of the same crate.
# Usage: benches/warm-verify.sh [PATH-TO-LOOPS]. It fails below a fivefold gain in CPU time.
set -euo pipefail

loops=$(realpath "${1:-target/release/loops}")
crate=hexyl version=0.16.0
check='cargo test --no-fail-fast --locked --offline'

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_STATE_HOME=$scratch/state GIT_CONFIG_GLOBAL=$scratch/gitconfig
git config --global user.name Bench
git config --global user.email bench@example.invalid
cd "$scratch"
cargo info --quiet "$crate@$version" >/dev/null
sources=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate-$version")
cp -R "${sources[0]}" repo
cd repo
cargo fetch --quiet --locked

# Two bugs in the library, so that each fix rebuilds it, the program and all the tests.
bugs=(first second)
for bug in "${bugs[@]}"; do
  printf '\npub fn %s() -> bool { false }\n#[test]\nfn %s_holds() { assert!(%s()) }\n' \
    "$bug" "$bug" "$bug" >>src/lib.rs
done
mkdir -p .loops/bench
echo /target >.gitignore
printf 'format = 1\ntrunk = "main"\n' >.loops/config.toml
cat >.loops/bench/loop.md <<CONTRACT
+++
[[discover]]
run = "echo first_holds; echo second_holds"
[limits]
max_lanes = 2
[[verify]]
run = "$check"
match = '^test (?<key>\S+) \.\.\. FAILED'
+++
CONTRACT
git init -q -b main
git add -A
git commit -qm start
"$loops" run bench >/dev/null

# Prints a row, and leaves the CPU seconds in a file of the row's name.
measure() {
  local name=$1 TIMEFORMAT='%R %U %S'
  shift
  { time "$@" >"$scratch/output" 2>&1; } 2>"$scratch/time" || {
    cat "$scratch/output" >&2
    exit 1
  }
  awk -v name="$name" -v file="$scratch/$name" \
    '{ printf "%-12s %7.1f s wall %7.1f s CPU\n", name, $1, $2 + $3; print $2 + $3 >file }' "$scratch/time"
}

field() {
  "$loops" inbox --json | jq -r --arg key "${1}_holds" ".entries[] | select(.key == \$key).$2"
}

for bug in "${bugs[@]}"; do
  lane=$(field "$bug" lane)
  sed -i.old "s/fn $bug() -> bool { false }/fn $bug() -> bool { true }/" "$lane/src/lib.rs"
  git -C "$lane" commit -qam "Fix $bug"
  measure "$bug-lane" "$loops" verify "$(field "$bug" id)"
done

git merge -q --no-edit "$(field first branch)"
git merge -q --no-edit "$(field second branch)"
measure cold sh -c "$check"

awk -v cold="$(<"$scratch/cold")" -v warm="$(<"$scratch/second-lane")" \
  'BEGIN { printf "cold / second lane: %.1f times, in CPU time\n", cold / warm; exit cold < 5 * warm }'
