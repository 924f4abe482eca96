package kafka

import "strings"

// CodeNamed finds a code by its protocol name, in any case.
func CodeNamed(name string) (code ErrorCode, found bool) {
	for code, known := range codeNames {
		if strings.EqualFold(known, name) {
			return code, true
		}
	}
	return None, false
}
