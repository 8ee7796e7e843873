package plan

import (
	"container/heap"
	"time"
)

// agenda holds jobs by the time at which each is next due.
type agenda []appointment

type appointment struct {
	job int
	at  time.Time
}

func (a *agenda) add(job int, at time.Time) { heap.Push(a, appointment{job, at}) }

// takeDue removes the jobs whose time has come.
func (a *agenda) takeDue(now time.Time) (jobs []int) {
	for len(*a) > 0 && !(*a)[0].at.After(now) {
		jobs = append(jobs, (*a)[0].job)
		heap.Pop(a)
	}
	return jobs
}

func earliest(agendas ...agenda) (at time.Time) {
	for _, a := range agendas {
		if len(a) > 0 && (at.IsZero() || a[0].at.Before(at)) {
			at = a[0].at
		}
	}
	return at
}

func (a *agenda) Len() int           { return len(*a) }
func (a *agenda) Less(i, j int) bool { return (*a)[i].at.Before((*a)[j].at) }
func (a *agenda) Swap(i, j int)      { (*a)[i], (*a)[j] = (*a)[j], (*a)[i] }
func (a *agenda) Push(item any)      { *a = append(*a, item.(appointment)) }

func (a *agenda) Pop() any {
	*a = (*a)[:len(*a)-1]
	return nil
}
