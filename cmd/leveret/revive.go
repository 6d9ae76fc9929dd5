package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/store"
)

type revive struct {
	Dir        string `arg:"" type:"existingdir" predictor:"directory" help:"The data directory of the node, which must be stopped."`
	AcceptLoss bool   `env:"-" help:"Do it. Without this, only say what may be lost."`
	Alone      bool   `env:"-" help:"Forget the other nodes, so that the directory can serve a single broker."`
}

func (c *revive) Run() error {
	dir := disk.OS(c.Dir)
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	survivor, err := cluster.OpenSurvivor(disk.Inheriting{OS: dir}, store.Options{Logger: warnings()})
	if err != nil {
		return err
	}
	fmt.Printf("Node %s has the cluster's log up to entry %d of term %d.\n", survivor.Name, survivor.LastEntry, survivor.LastTerm)
	if others := strings.Join(survivor.Others, ", "); others != "" {
		fmt.Printf("Whatever the others (%s) confirmed after that is lost, and messages acknowledged since are delivered again.\n", others)
		fmt.Println("If any of their directories is left, start that node instead, or revive the one with the highest term and then entry.")
	}
	if !c.AcceptLoss {
		return errors.New("nothing was changed; pass --accept-loss to go on")
	}
	if err := survivor.Revive(c.Alone); err != nil {
		return err
	}
	if c.Alone {
		fmt.Printf("Node %s is now alone. Start it as before, or as a single broker.\n", survivor.Name)
	} else {
		fmt.Printf("Node %s is now a majority by itself. Start it as before, and then the others with empty directories.\n", survivor.Name)
	}
	return nil
}
