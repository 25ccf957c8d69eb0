# shellcheck shell=sh
# What every script of this loop starts with.
set -eu

# Never exit 1 in silence: to `loops` that means "nothing found".
die() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

require() {
  command -v "$1" >/dev/null || die "$1 is not installed; this loop's scripts need it"
}

require jq
# jq 1.6 reads a UTC time an hour off while the local zone has summer time.
jq() { TZ=UTC command jq "$@"; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 2' HUP INT TERM

# For jq: seconds since 1970 from an RFC 3339 time, or from a number of seconds or milliseconds.
# shellcheck disable=SC2016 # jq's variables
EPOCH='def epoch:
  if type == "number" then (if . > 1e11 then . / 1000 else . end | floor)
  else capture("^(?<day>[0-9-]{10})[T ](?<time>[0-9:]{8})([.,][0-9]+)?(Z|(?<sign>[+-])(?<h>[0-9]{2}):?(?<m>[0-9]{2}))?$") as $t
    | ("\($t.day)T\($t.time)Z" | strptime("%Y-%m-%dT%H:%M:%SZ") | mktime)
      - (if $t.sign then ($t.h | tonumber) * 3600 + ($t.m | tonumber) * 60 else 0 end)
        * (if $t.sign == "-" then -1 else 1 end)
  end;'

# The time by the clock of `loops`, in seconds since 1970.
now() {
  jq -n "$EPOCH"' env.LOOPS_NOW // now | epoch'
}
