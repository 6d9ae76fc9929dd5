// Package power runs the built broker on loop-mounted ext4 images, and cuts their power or fills
// them. It needs root and the build tag root: see "make test-root".
package power
