package web

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"unicode"
)

const (
	groupsShown   = 12
	clustersNamed = 5
	wordingsShown = 4
)

// member is one cluster of a group.
type member struct {
	Cluster, Badge, Text string
}

// members are clusters that a page counts. Link opens the list of exactly these, since that page groups them in the same way.
type members struct {
	// ID stays the same while the page changes.
	ID, Link string
	Members  []member
}

// Named are the few that a page names.
func (m members) Named() []member { return m.Members[:min(len(m.Members), clustersNamed)] }

func (m members) clusters() []string {
	ids := make([]string, len(m.Members))
	for i, own := range m.Members {
		ids[i] = own.Cluster
	}
	return ids
}

// group is the clusters to which one thing applies.
type group struct {
	members
	// Title and Code may be empty. Advice says what to do.
	Badge, Title, Code, Advice string
	// Wordings divide it by what its members' texts say, the commonest first.
	Wordings []*members
	Buttons  []button
}

// ShownWordings leaves out the rare ones.
func (g *group) ShownWordings() []*members { return g.Wordings[:min(len(g.Wordings), wordingsShown)] }

// grouping collects members into groups.
type grouping struct {
	// link is the address of a list, but for the id that ends it.
	link string
	// section tells apart the groupings of one page.
	section  string
	groups   []*group
	byKey    map[[3]string]*group
	wordings map[[2]string]*members
}

func newGrouping(link, section string) *grouping {
	return &grouping{link: link, section: section, byKey: map[[3]string]*group{}, wordings: map[[2]string]*members{}}
}

func (g *grouping) newMembers(key ...string) members {
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%q %q", g.section, key) // a hash takes all
	id := fmt.Sprintf("g%x", hash.Sum64())
	return members{ID: id, Link: g.link + id}
}

// add puts a cluster into the group that has like's badge, title and code. Adding it again at once does nothing.
func (g *grouping) add(like group, cluster, text string) { g.addAll(like, []string{cluster}, text) }

// addAll is add for one or more clusters of which the same is said.
func (g *grouping) addAll(like group, clusters []string, text string) {
	key := [3]string{like.Badge, like.Title, like.Code}
	own := g.byKey[key]
	if own == nil {
		own = &group{members: g.newMembers(key[:]...), Badge: like.Badge, Title: like.Title, Code: like.Code, Advice: like.Advice}
		g.byKey[key] = own
		g.groups = append(g.groups, own)
	} else if own.Members[len(own.Members)-1].Cluster == clusters[len(clusters)-1] {
		return
	}
	first := len(own.Members)
	own.Members = slices.Grow(own.Members, len(clusters))
	for _, cluster := range clusters {
		own.Members = append(own.Members, member{Cluster: cluster, Badge: like.Badge, Text: text})
	}
	if text == "" {
		return
	}
	wordingKey := [2]string{own.ID, pattern(text, clusters[0])}
	wording := g.wordings[wordingKey]
	if wording == nil {
		wording = new(g.newMembers(wordingKey[:]...))
		g.wordings[wordingKey] = wording
		own.Wordings = append(own.Wordings, wording)
	}
	wording.Members = append(wording.Members, own.Members[first:]...)
}

// sortMembers puts the clusters of each group, and of each of its wordings, in order of id.
func (g *grouping) sortMembers() {
	byID := func(a, b member) int { return strings.Compare(a.Cluster, b.Cluster) }
	for _, own := range g.groups {
		slices.SortFunc(own.Members, byID)
	}
	for _, wording := range g.wordings {
		slices.SortFunc(wording.Members, byID)
	}
}

// largestFirst returns the groups.
func (g *grouping) largestFirst() []*group {
	for _, own := range g.groups {
		slices.SortStableFunc(own.Wordings, func(a, b *members) int { return cmp.Compare(len(b.Members), len(a.Members)) })
	}
	slices.SortStableFunc(g.groups, func(a, b *group) int { return cmp.Compare(len(b.Members), len(a.Members)) })
	return g.groups
}

// pattern is a message without the names, numbers and times that differ between two clusters with one fault.
// It serves only to put like messages side by side: nothing is decided by it.
func pattern(message, cluster string) string {
	name := bareName(cluster)
	var words []string
	for word := range strings.FieldsSeq(message) {
		word = strings.TrimFunc(word, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		isParticular := word == name || strings.ContainsAny(word, "0123456789/-_.")
		// The words that join a list of names go with it, so that its length makes no difference.
		joins := word == "" || word == "and" || word == "more"
		if !isParticular && !joins {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

func bareName(id string) string { return id[strings.LastIndex(id, "/")+1:] }

// groupList is some groups as a page shows them.
type groupList struct {
	Groups []*group
	// More is how many are left out.
	More int
}

func (r request) shown(groups []*group) groupList {
	if r.query.Has("all") || len(groups) <= groupsShown {
		return groupList{Groups: groups}
	}
	return groupList{Groups: groups[:groupsShown], More: len(groups) - groupsShown}
}

// findMembers finds a group or a wording by its id. One that has emptied since the link was drawn has no members.
func findMembers(id string, groups []*group) []member {
	for _, own := range groups {
		if own.ID == id {
			return own.Members
		}
		if i := slices.IndexFunc(own.Wordings, func(wording *members) bool { return wording.ID == id }); i >= 0 {
			return own.Wordings[i].Members
		}
	}
	return nil
}

type membersPage struct {
	list[member]
	// Back leads to the page that counts them.
	Back, BackText string
}

func (r request) membersPage(section, back, backText string, all []member) page {
	pager := r.pager(rowsPerPage, len(all))
	rows := all[min(pager.First-1, pager.Last):pager.Last]
	return newMembersPage(section, back, backText, list[member]{rows, pager})
}

func newMembersPage(section, back, backText string, listed list[member]) page {
	return page{"Clusters of " + backText, section, membersPage{listed, back, backText}}
}
