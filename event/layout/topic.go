package layout

import "strings"

// The members that carry an MQTT message's topic and its properties.
const (
	Topic      = "$topic"
	Properties = "$mqtt"
)

// TopicLevel reads a path such as $topic[1].
func TopicLevel(path string) (n int, ok bool) {
	if !strings.HasPrefix(path, Topic) {
		return 0, false
	}
	n, rest, ok := CutIndex(path[len(Topic):])
	return n, ok && rest == ""
}

// IsTopic reports whether a path is $topic or one of its levels.
func IsTopic(path string) bool {
	_, isLevel := TopicLevel(path)
	return isLevel || path == Topic
}

// IsProperty reports whether a path is $mqtt or lies within it.
func IsProperty(path string) bool {
	rest, ok := strings.CutPrefix(path, Properties)
	return ok && (rest == "" || rest[0] == '.')
}

// IsMQTT reports whether a path is of a message's topic or properties, and so of no payload.
func IsMQTT(path string) bool {
	return strings.HasPrefix(path, "$") && (IsTopic(path) || IsProperty(path))
}

// Level returns level n of a topic, counted from 0.
func Level(topic string, n int) (_ string, found bool) {
	for ; n > 0; n-- {
		_, topic, found = strings.Cut(topic, "/")
		if !found {
			return "", false
		}
	}
	level, _, _ := strings.Cut(topic, "/")
	return level, true
}
