package audit

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// versionLine has a manifest's version as its second group.
var versionLine = regexp.MustCompile(`(?m)^( *version: v)(\d+\.\d+\.\d+)$`)

// changedVersion returns the version of a manifest, if that is all that has changed in it.
func changedVersion(before, after string) (version string, isAll bool) {
	match := versionLine.FindStringSubmatch(after)
	if match == nil {
		return "", false
	}
	return match[2], versionLine.ReplaceAllString(before, "${1}"+match[2]) == after
}

// changedFiles lists the files that a commit adds, edits or deletes.
func (c Commit) changedFiles() []string {
	all := maps.Clone(c.before)
	maps.Copy(all, c.after)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(file string) bool { return c.before[file] == c.after[file] })
}

// matchCommits checks that each commit changed only versions, and pairs each of those with
// a step on the hub. So the checks of the steps' limits and hours hold for the commits too.
func (c *checker) matchCommits() {
	for _, commit := range c.Commits {
		files := commit.changedFiles()
		c.require(len(files) > 0, "git", "commit %.8s changes nothing", commit.hash)
		for _, file := range files {
			c.matchFile(commit, file)
		}
	}
}

func (c *checker) matchFile(commit Commit, file string) {
	version, isAll := changedVersion(commit.before[file], commit.after[file])
	if !isAll {
		c.require(false, "git", "commit %.8s changes more than a version in %s", commit.hash, file)
		return
	}
	// A manifest's file is named for its object.
	unit, _, _ := strings.Cut(path.Base(file), ".")
	i := slices.IndexFunc(c.hub.steps, func(s *step) bool { return s.unit == unit && s.version == version })
	if i < 0 {
		c.require(false, "git", "commit %.8s sets %s to %s, which is no step on the hub", commit.hash, unit, version)
		return
	}
	step := c.hub.steps[i]
	c.require(step.pushedAt.IsZero(), "git", "commit %.8s repeats %s", commit.hash, step)
	step.pushedAt = commit.pushedAt
}

// checkCommitted checks that a source which writes to Git wrote no version to the hub.
func (c *checker) checkCommitted(next *step) {
	c.require(!c.rollouts[next.rollout].ThroughGit || !next.pushedAt.IsZero(), "git", "%s has no commit", next)
}
