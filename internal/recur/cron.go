package recur

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/robfig/cron/v3"
)

var macros = map[string]string{
	"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0",
	"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *",
}

// field is one of a cron spec's five.
type field struct {
	name      string
	low, high int
	// words name the values from low upwards.
	words []string
}

var fields = []field{
	{"minute", 0, 59, nil}, {"hour", 0, 23, nil}, {"day of the month", 1, 31, nil},
	{"month", 1, 12, strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")},
	{"day of the week", 0, 6, strings.Fields("sun mon tue wed thu fri sat")},
}

// parseCron spells out each field as a plain list before the library sees it,
// because the library refuses Sunday as 7 and ranges that wrap, reads *-5 as *,
// and panics on a zone.
func parseCron(text string) (cron.Schedule, error) {
	if strings.Contains(text, "TZ=") {
		return nil, errors.New("give the zone as timeZone, not in the cron spec")
	}
	if expanded, isMacro := macros[strings.ToLower(strings.TrimSpace(text))]; isMacro {
		text = expanded
	}
	parts := strings.Fields(strings.ToLower(text))
	if len(parts) != len(fields) {
		return nil, fmt.Errorf("%q is not five fields (minute, hour, day of the month, month, day of the week), nor a word such as @weekly", text)
	}
	for i, part := range parts {
		// A bare star must stay one: it is what tells the library that a day field is unrestricted.
		if part == "*" || part == "?" || part == "*/1" {
			continue
		}
		var values []string
		for item := range strings.SplitSeq(part, ",") {
			expanded, err := fields[i].expand(item)
			if err != nil {
				return nil, fmt.Errorf("the %s in %q: %w", fields[i].name, text, err)
			}
			values = append(values, expanded...)
		}
		parts[i] = strings.Join(values, ",")
	}
	return cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(strings.Join(parts, " "))
}

func (f field) expand(item string) (values []string, err error) {
	span, stepText, stepped := strings.Cut(item, "/")
	step, size := 1, f.high-f.low+1
	if stepped {
		if step, err = strconv.Atoi(stepText); err != nil || step < 1 || step > size {
			return nil, fmt.Errorf("the step %q is not from 1 to %d", stepText, size)
		}
	}
	first, last := f.low, f.high
	if span != "*" {
		from, to, ranged := strings.Cut(span, "-")
		if first, err = f.value(from); err == nil && ranged {
			last, err = f.value(to)
		} else if !stepped {
			last = first
		}
	}
	if last < first {
		last += size
	}
	for value := first; err == nil && value <= last; value += step {
		values = append(values, strconv.Itoa(f.low+(value-f.low)%size))
	}
	return values, err
}

func (f field) value(text string) (int, error) {
	if i := slices.Index(f.words, text); i >= 0 {
		return f.low + i, nil
	}
	high := f.high
	if len(f.words) == 7 {
		high = 7 // Sunday again
	}
	value, err := strconv.ParseUint(text, 10, 8)
	if err == nil && int(value) >= f.low && int(value) <= high {
		return int(value), nil
	} else if strings.ContainsAny(text, "#l") && len(f.words) == 7 {
		return 0, fmt.Errorf("%q is not supported: name the day, and give a Window weeksOfMonth", text)
	}
	return 0, fmt.Errorf("%q is not from %d to %d%s", text, f.low, high, strings.TrimSuffix(" or one of "+strings.Join(f.words, ", "), " or one of "))
}
