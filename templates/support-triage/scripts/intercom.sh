# shellcheck shell=sh disable=SC2034,SC2154
# Reading Intercom's conversations. Source common.sh and http.sh first.

[ -n "${INTERCOM_TOKEN:-}" ] || die "set INTERCOM_TOKEN to an access token that reads and writes conversations"
service=Intercom token=$INTERCOM_TOKEN site=${INTERCOM_URL:-https://api.intercom.io}

# intercom read|write PATH [CURL OPTION...]
intercom() {
  kind=$1 path=$2
  shift 2
  request "$kind" "${site%/}$path" --header 'Intercom-Version: 2.14' "$@"
}

# Writes {id, state, messages: [{id, author, speaker, text}]} to $work/conversation, oldest message first.
# Notes, assignments and the like are no messages: the customer never saw them.
read_conversation() {
  intercom read "/conversations/$1?display_as=plaintext"
  expect '.type == "conversation"'
  jq -c '{id, state, messages: [
    (.source | values), .conversation_parts.conversation_parts[]?
    | select((.part_type // "" | startswith("note") | not) and ((.body // "") != "" or (.attachments // []) != []))
    | {
      id, author: (.author.id | tostring),
      speaker: (if .author.type | IN("user", "lead", "contact") then "customer"
        elif .author.type == "bot" or .author.from_ai_agent then "bot"
        else "teammate" end),
      text: ([.subject, .body, (.attachments[]? | "[attachment: \(.name)]") | select(. != null and . != "")] | join("\n"))
    }]}' "$work/body" >"$work/conversation"
}

# The id of the conversation that the draft at hand answers. The agent cannot choose another.
conversation_of_draft() {
  jq -er '.about_key // "" | (capture("^conversation (?<id>[0-9]+)$").id // false)' "$LOOPS_ENTRY" ||
    die "this draft answers no conversation"
}
