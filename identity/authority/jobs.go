package authority

import "strings"

const jobPrefix = "oidc-"

func isJob(label string) bool { return strings.HasPrefix(label, jobPrefix) }

func (a *Authority) keptForRule(string) bool { return false }
