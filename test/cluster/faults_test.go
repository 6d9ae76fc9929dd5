//go:build root

package cluster

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/leveretmq/leveret/test/power"
	"github.com/leveretmq/leveret/test/scale/footprint"
)

var (
	faultCount = flag.Int("faults", len(faults), "how many faults the nodes go through")
	cutCount   = flag.Int("cuts", 3, "how many times the power of all three is cut")
	seed       = flag.Uint64("seed", rand.Uint64(), "decides the faults and their victims")
)

// A fault strikes one node, and leaves the others able to serve. A node that is stopped is started afterwards.
var faults = []struct {
	name   string
	strike func(t *trial, n *node) (repairs []func())
}{
	{"kill", func(_ *trial, n *node) []func() {
		n.Kill()
		return nil
	}},
	{"wipe", func(_ *trial, n *node) []func() {
		n.Kill()
		n.Wipe()
		return nil
	}},
	{"pause", func(_ *trial, n *node) []func() {
		n.Pause()
		return []func(){n.Resume}
	}},
	{"partition", func(t *trial, n *node) (repairs []func()) {
		for _, other := range t.Others(n) {
			repairs = append(repairs, sever(t, n, other), sever(t, other, n))
		}
		return repairs
	}},
	{"deafness", func(t *trial, n *node) (repairs []func()) {
		for _, other := range t.Others(n) {
			repairs = append(repairs, sever(t, other, n))
		}
		return repairs
	}},
}

func TestFaultsUnderLoadLoseNothingConfirmed(t *testing.T) {
	if !isolated(t) {
		return
	}
	t.Logf("-seed %d", *seed)
	try(t, func(t *trial) {
		random := rand.New(rand.NewPCG(*seed, 0))
		t.spread()
		l := startLoad(t)
		for i := range *faultCount {
			fault := faults[i%len(faults)]
			victim, _ := t.start()
			leads := random.IntN(3) > 0
			if !leads {
				victim = t.Others(victim)[random.IntN(2)]
			}
			l.awaitConfirms(t, random.Int64N(500))
			t.Logf("%d: %s of %s (leader: %t)", i+1, fault.name, victim.Name, leads)
			repairs := fault.strike(t, victim)
			eventually(t, "the others go on without it", func() bool {
				return !t.LeaderOf(t.Others(victim)...).States()[victim.Name].InSync
			})
			l.awaitConfirms(t, random.Int64N(500))
			for _, repair := range repairs {
				repair()
			}
		}
		t.start()
		l.check(t)
	})
}

func TestPowerCutsOfAllThreeLoseNothingConfirmed(t *testing.T) {
	const canary = "written just before the cut, and never synced"
	try(t, func(t *trial) {
		images, volumes := make(map[*node]string), make(map[*node]*power.Volume)
		mount := func(n *node) {
			volumes[n] = power.Mount(t, images[n])
			n.Dir = volumes[n].Path("data")
		}
		for _, n := range t.Nodes {
			images[n] = power.MakeImage(t, "ext4", 512)
			mount(n)
		}
		l, canariesLost := startLoad(t), 0
		for range *cutCount {
			l.awaitConfirms(t, 300+rand.Int64N(500))
			for _, n := range t.Nodes {
				n.Pause()
			}
			for _, n := range t.Nodes {
				must(t, os.WriteFile(volumes[n].Path("canary"), []byte(canary), 0o600))
				images[n] = filepath.Join(t.TempDir(), "image")
				volumes[n].CutPower(images[n])
				n.Kill()
				mount(n)
				if found, _ := os.ReadFile(volumes[n].Path("canary")); string(found) != canary {
					canariesLost++
				}
				must(t, os.RemoveAll(volumes[n].Path("canary")))
			}
			t.start()
		}
		l.check(t)
		if canariesLost <= *cutCount*len(t.Nodes)/2 {
			t.Error("these cuts keep unsynced writes, so they prove nothing")
		}
	})
}

func TestADeadFollowerDoesNotFillTheLeadersDisk(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ volumeMiB, sentMiB, limitMiB int }{
		"small disk": {volumeMiB: 256, sentMiB: 512, limitMiB: 256},
		"large disk": {volumeMiB: 4096, sentMiB: 1800, limitMiB: 1536},
	} {
		t.Run(name, func(t *testing.T) {
			try(t, func(t *trial) {
				for _, n := range t.Nodes {
					n.Dir = power.Mount(t, power.MakeImage(t, "ext4", int64(c.volumeMiB))).Path("data")
				}
				leader, dead := t.start()
				dead.Kill()
				peak := churn(t, leader, c.sentMiB)
				if t.Logf("the leader took %d MiB", peak.DiskBytes/footprint.MiB); peak.DiskBytes > int64(c.limitMiB)*footprint.MiB {
					t.Errorf("want under %d MiB of disk", c.limitMiB)
				}
				keep(t, leader.Broker)
				t.start()
				t.handOver(dead)
				expectKept(t, dead.Broker)
			})
		})
	}
}
