# shellcheck shell=sh disable=SC2154
# Calls to a JSON API. Source common.sh first, and set $service and $token.
# The answer is left in $work/body.

require curl
MOST_TRIES=4
LONGEST_WAIT=60

header() {
  tr -d '\r' <"$work/headers" | awk -v name="$1:" 'tolower($1) == name { sub(/^[^:]*: */, ""); print }'
}

# Seconds until the next try: what the service asks for, or else a growing pause.
pause() {
  after=$(header retry-after)
  reset=$(header x-ratelimit-reset)$(header x-sentry-rate-limit-reset)
  case $status:$after:$reset in
    *:*[!0-9]*:* | *::*[!0-9]* | *::) echo $((tries * tries)) ;;
    429::*) echo $((reset < $(date +%s) ? 0 : reset - $(date +%s) + 1)) ;;
    *::*) echo $((tries * tries)) ;;
    *) echo "$after" ;;
  esac
}

give_up() {
  case $status in
    000) die "no answer from $service: $(head -n 1 "$work/trouble")" ;;
    401 | 403) die "$service refused the token (HTTP $status); check its value and its scopes" ;;
    429) die "$service limits the rate of requests (HTTP 429); try again later" ;;
  esac
  detail=$(jq -r '(.detail // .errors[0].message // empty) | tostring | ": " + .[:200]' "$work/body" 2>/dev/null) || true
  die "$service answered HTTP $status$detail"
}

# request read|write URL [CURL OPTION...]
request() {
  kind=$1 url=$2 tries=0
  shift 2
  while :; do
    tries=$((tries + 1))
    : >"$work/headers"
    # The token goes by stdin, since other users can read a command line.
    status=$(printf 'Authorization: Bearer %s\n' "$token" |
      curl --disable --silent --show-error --globoff --connect-timeout 10 --max-time 60 \
        --header @- --header 'Accept: application/json' --header 'Content-Type: application/json' \
        --dump-header "$work/headers" --output "$work/body" --write-out '%{http_code}' \
        "$@" --url "$url" 2>"$work/trouble") || status=000
    # A write that failed in any other way than by the rate limit may have happened all the same.
    case $kind:$status in
      write:2??) return ;;
      read:2??) break ;;
      *:429 | read:5?? | read:000) ;;
      *) give_up ;;
    esac
    seconds=$(pause)
    if [ "$tries" -ge "$MOST_TRIES" ] || [ "$seconds" -gt "$LONGEST_WAIT" ]; then give_up; fi
    sleep "$seconds"
  done
}

# A login page or an empty answer must not pass for an empty list.
expect() {
  [ "$(jq "$1" "$work/body" 2>/dev/null)" = true ] ||
    die "$service answered with something other than its API's JSON; check its address"
}
