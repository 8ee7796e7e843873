package version

import "testing"

func FuzzVersions(f *testing.F) {
	f.Add("v1.30.4+rke2r1", "1.30", ">= 1.30, < 1.34")
	f.Add("v1.29.3-eks-adc7111", "1.30.2-gke.1587003", "1.29.*")
	f.Add("1.30.0-rc.1+k3s1", "v1.30.0-alpha.2-rancher1-10", "~1.30 || ^2")
	f.Fuzz(func(t *testing.T, first, second, within string) {
		a, b := Read(first), Read(second)
		if constraint, err := ParseConstraint(within); err == nil && constraint.Admits(a) && !a.Valid() {
			t.Fatalf("%q admits %q", within, first)
		}
		if again := Read(a.String()); a.Valid() && (!again.Is(a) || again.String() != a.String()) {
			t.Fatalf("%q prints as %q, which reads as %q", first, a, again)
		}
		if a.Valid() && b.Valid() && (a.Compare(b) != -b.Compare(a) || Order(a, b) != -Order(b, a) || a.Compare(b)*a.MinorsAbove(b) < 0) {
			t.Fatalf("%q and %q do not agree on their order", first, second)
		}
	})
}
