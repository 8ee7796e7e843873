package recur

import (
	"testing"
	"time"
)

func FuzzCron(f *testing.F) {
	f.Add("30 2 * * SAT-SUN", uint32(1806192000), uint8(0), int8(0))
	f.Add("*/15 22-2 29 feb 7", uint32(1325203200), uint8(1), int8(-1))
	f.Add("@weekly", uint32(1820102400), uint8(2), int8(5))
	zones := []string{"Europe/Berlin", "Pacific/Apia", "America/Santiago", "Australia/Lord_Howe"}
	f.Fuzz(func(t *testing.T, spec string, seconds uint32, place uint8, week int8) {
		zone, err := Zone(zones[int(place)%len(zones)])
		if err != nil {
			t.Fatal(err)
		}
		var weeks []int
		if week != 0 {
			weeks = []int{int(week)}
		}
		r, err := New(spec, zone, weeks)
		if err != nil {
			return
		}
		from := time.Unix(int64(seconds), 0)
		next := r.After(from)
		if next.IsZero() && len(weeks) == 0 && from.Year() < 2090 {
			t.Fatalf("%q was accepted, and never fires after %s", spec, from)
		}
		if !next.IsZero() && (!next.After(from) || !r.After(next.Add(-time.Second)).Equal(next)) {
			t.Fatalf("%q in %s after %s fires at %s, but from a second before that at %s", spec, zone, from, next, r.After(next.Add(-time.Second)))
		}
	})
}
