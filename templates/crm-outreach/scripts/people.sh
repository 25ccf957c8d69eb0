# shellcheck shell=sh disable=SC2154
# Reads the list into $work/people, as one JSON array. Source common.sh first. Set one of:
#   OUTREACH_LIST_FILE  the absolute path of a file outside the repository
#   OUTREACH_QUERY      a command that prints the same, such as a database query
# Either holds a JSON array, or one object a line:
#   {"id": 17, "email": "...", "name": "...", "consent": true, "unsubscribed": false, "replied": false}
# The id is committed, so it must not be personal. Other fields are shown to the agent, and `priority` ranks.

if [ -n "${OUTREACH_QUERY:-}" ]; then
  sh -c "$OUTREACH_QUERY" >"$work/list" </dev/null || die "the command in OUTREACH_QUERY failed"
else
  cat "${OUTREACH_LIST_FILE:-}" >"$work/list" || die "set OUTREACH_LIST_FILE to the list's absolute path"
fi

# jq's own errors would quote the list.
jq -s 'flatten(1)' "$work/list" >"$work/rows" 2>/dev/null || die "the list is not JSON; see scripts/people.sh"
[ "$(jq 'all(.[]; (.id | values | tostring | test("\\A[\\w-]+\\z")) // false)' "$work/rows" 2>/dev/null)" = true ] ||
  die "each person in the list needs an id of letters, digits and dashes"

# An address is off limits as soon as one of its rows opts out, and only its first row counts.
jq 'map(.key = "person \(.id)") | group_by(.email | tostring | ascii_downcase) | map(
  all(.[]; .consent == true and (.unsubscribed | not) and (.replied | not)) as $agrees
  | .[0].may_write = ($agrees and (.[0].email | tostring | test("\\A[^\\s<>@,]+@[^\\s<>@,]+\\z")))
  | .[])' "$work/rows" >"$work/people"

# Writes the record of the draft's person to $work/person. The address never comes from the agent.
find_recipient() {
  [ "$(jq '.key == .about_key' "$LOOPS_ENTRY")" = true ] || die "a draft must have the key of the person whom it is for"
  jq 'first(.[] | select(.key == env.LOOPS_KEY and .may_write))' "$work/people" >"$work/person"
  [ -s "$work/person" ] || die "$LOOPS_KEY has opted out, has replied or has left the list"
}
