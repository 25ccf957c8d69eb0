# shellcheck shell=sh disable=SC2154
# Turns a tracker's errors into findings. A source writes one JSON object per error to $work/errors,
#   {id, type, message, place, count, users, last_seen, url}
# defines `trace ID`, which prints a stack trace, and calls `rank NAME`.

MOST_TRACES=25

rank() {
  jq -sc --rawfile noise "$(dirname "$0")/../noise.txt" '
    ($noise | split("\n") | map(rtrimstr("\r") | select(test("^\\s*(#|$)") | not))) as $noise
    | unique_by(.id)
    | map(select("\(.type): \(.message) in \(.place)" as $text | any($noise[]; . as $pattern | $text | test($pattern; "i")) | not))
    # A server error often has no user attached, and still counts.
    | map(.priority = .count * ([.users, 1] | max))
    | sort_by(-.priority)[]' "$work/errors" >"$work/ranked"

  : >"$work/traces"
  for id in $(jq -r '.id | @uri' "$work/ranked" | head -n "$MOST_TRACES"); do
    trace "$id" >"$work/trace"
    jq -Rsc --arg id "$id" '{($id): .[:20000]}' "$work/trace" >>"$work/traces"
  done

  # Only the type, the place and the counts are committed. The rest can hold users' data.
  jq -sc --arg name "$1" --slurpfile traces "$work/traces" "$EPOCH"'
    ($traces | add) as $traces
    | {metric: "\($name)_errors", value: length},
      {metric: "\($name)_occurrences", value: (map(.count) | add // 0)},
      (.[] | (.last_seen | epoch | todate) as $seen | {
        key: "\($name) \(.id)",
        title: "\(.type | if test("^[\\w.:$\\\\]+$") then . else "Error" end) in \(.place | gsub("[?#][^ )]*"; ""))",
        body: "Occurrences in one day: \(.count)\nUsers: \(.users)\nLast seen: \($seen)",
        private: "\(.type): \(.message)\n\n\($traces[.id | @uri] // "")",
        priority, url, last_seen: $seen, rev: $seen[:10]
      })' "$work/ranked"
}
