package brokertest

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

var (
	binDir string   // set by Main before any test runs
	builds sync.Map // package directory → func() (string, error), which builds it once
)

// Main runs a package's tests and then removes the programs they built. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "brokertest"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// Build returns the binary of the main package in dir, such as "cmd/leveret". It has the race detector if the test has.
func Build(t testing.TB, dir string) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("brokertest: the package's TestMain must call brokertest.Main")
	}
	once, _ := builds.LoadOrStore(dir, sync.OnceValues(func() (string, error) { return build(dir) }))
	binary, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func build(dir string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(binDir, dir)
	// Unlike go build, go run keeps what it links in the build cache, so all the test packages share one link.
	install := fmt.Sprintf("install -D -t '%s'", filepath.Dir(binary))
	cmd := exec.Command("go", "run", raceFlag, "-buildvcs=false", "-pgo=off", "-exec", install, "./"+dir)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", dir, err, output)
	}
	return binary, nil
}

var moduleRoot = sync.OnceValues(func() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	// go test reuses a result until something that the test imported or opened changes.
	// These tests do not import the programs they run, so they open the source directories.
	return root, filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
})

// Command is exec.CommandContext for a child that must not outlive the test process.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// The developer's own settings would change a broker, or aim leveretctl at a real one.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LEVERET_") })
	// The race detector otherwise holds every exit for a second.
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}
