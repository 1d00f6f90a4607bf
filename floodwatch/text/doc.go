// Package text finds adverts in events: one unfamiliar text that is sent to many places, and ever
// new text from one sponsor. docs/reference/floodwatch.md says what follows from a finding.
//
// It is part of weir's implementation, and its API may change in any release.
//
// # Terms
//
// Text is folded, and then cut into terms, which have these weights:
//
//   - A word of three letters or more is one word, also if it is spaced out, spelled with digits or glued to
//     others.
//   - Text without spaces has a word for every two Han characters, three letters of another unspaced script, or six
//     letters of a run of over 18.
//   - A link, known by its registered domain, is five words. So is a phone number, known by its last seven digits.
//   - A domain that is a whole value is three words, where other sponsors have such values too or have no text. So
//     are nine to fifteen other digits, or a local phone number, amid words.
//   - Ids, hashes, times, encoded data and keys that only name an attribute count for nothing.
//
// # Familiar terms
//
// A sponsor is senior once it has sent eight events that were not suspect, and either is ten minutes old or came in
// the family's first 256 events. A term becomes familiar only when two sponsors have used it and one of the
// following holds. So neither waiting alone nor a crowd of new identities makes a term familiar.
//
//   - Both sponsors are senior.
//   - The term is ten minutes old. If it has been part of a repeated text, one of its users must also be senior,
//     named, or among the family's first sponsors.
//   - The term came in the family's first 256 events, and is not a link or a phone number amid words.
//   - The term was part of a repeated text, and an admin has released a publisher that uses it.
//
// # New and repeated text
//
// A cell is an event's type and values, without the text itself, times and MQTT's properties. An event counts as
// one cell for every 50 tags. An unfamiliar term is repeated in its fourth cell, whoever sent it there. A link or a
// phone number amid words is repeated in its third.
//
// How much text is suspect depends on what other sponsors have lately put in the same attribute. All keys count as
// one attribute, and so does the payload.
//
//   - Where no other sponsor has text, though some are senior, three unfamiliar words are new text, and three
//     repeated words are repeated text. All such attributes of an event add up.
//   - Where others have short text, or there are no others, five unfamiliar words are new text. The text is
//     repeated if three of those words are.
//   - Where two others send unfamiliar prose, only an unfamiliar link or phone number is new text. Five repeated
//     words are repeated text.
//   - Where two others repeat their own prose in several cells, only a repeated link or phone number is repeated
//     text.
//
// Where two others send unfamiliar links, a new link counts as one word. Where two others repeat their links, so
// does a repeated link. Only senior sponsors and the family's first sponsors count as others. A sponsor whose text
// was found suspect stops counting for links, so that one campaign does not excuse the next.
package text
