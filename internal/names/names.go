// Package names derives Kubernetes-safe names from longer or freer ones.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// MaxLabel is the length limit of a DNS label and of a label value.
const MaxLabel = 63

const hashLength = 8

var notLabel = regexp.MustCompile(`[^a-z0-9-]+`)

// Hash is a short digest of parts, the same in every process and release.
func Hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])[:hashLength]
}

// Fit returns name if it is a DNS label of at most limit characters. Otherwise
// it returns what fits, with a hash that keeps different names apart.
func Fit(name string, limit int) string {
	if name != "" && len(name) <= limit && tidy(name) == name {
		return name
	}
	return Suffixed(name, Hash(name), limit)
}

// Suffixed joins as much of name as fits in limit to suffix, as a DNS label.
// The suffix is never cut.
func Suffixed(name, suffix string, limit int) string {
	stem := tidy(name)
	stem = strings.TrimRight(stem[:max(0, min(len(stem), limit-len(suffix)-1))], "-")
	if stem == "" {
		return suffix
	}
	return stem + "-" + suffix
}

func tidy(name string) string {
	return strings.Trim(notLabel.ReplaceAllString(strings.ToLower(name), "-"), "-")
}
