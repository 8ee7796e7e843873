package audit

import "slices"

// checkLedger checks that each object was recorded before it was created, and was
// deleted unless it is still in use.
func (c *checker) checkLedger() {
	for _, created := range c.hub.created {
		entry := func(row objectRow) bool { return row.Kind == created.Kind && row.Name == created.Metadata.Name }
		c.require(slices.ContainsFunc(c.objects, func(row objectRow) bool { return entry(row) && row.Created.Before(created.At) }),
			"ledger", "%s %s was created before it was recorded", created.Kind, created.Metadata.Name)
		inUse := slices.ContainsFunc(c.objects, func(row objectRow) bool { return entry(row) && !row.Deleted && row.Reason == "still in use" })
		c.require(c.hub.exists[created.Metadata.UID] == inUse, "left-behind", "%s %s: exists is %t, and in use is %t",
			created.Kind, created.Metadata.Name, c.hub.exists[created.Metadata.UID], inUse)
	}
	for cluster, labels := range c.hub.labels {
		c.require(labels[stepLabel] == "", "left-behind", "%s still has the label %s", cluster, stepLabel)
	}
}
