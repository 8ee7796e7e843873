package kube

import (
	"context"
	"time"
)

// aheadFor is how long a list that was made ahead can stand in for another. The watch keeps the cache current meanwhile.
const aheadFor = 3 * time.Second

type aheadKey struct{}

// Ahead marks a context so that a cache's Relist under it does the work of that cache's
// next one, if that comes at once. It is for a command that has to wait for something else
// first: what the command then reads still holds all that was written before it began.
func Ahead(ctx context.Context) context.Context { return context.WithValue(ctx, aheadKey{}, true) }

// useListAhead notes a list that is made ahead, and reports whether an ordinary one can be left out for it.
func (c *Cache[T]) useListAhead(ctx context.Context) bool {
	if ctx.Value(aheadKey{}) != nil {
		c.listedAhead.Store(new(time.Now()))
		return false
	}
	began := c.listedAhead.Swap(nil)
	return began != nil && time.Since(*began) < aheadFor
}
