package admin

import "net/url"

// undoSecondEscape reads the path of a request that says its names are percent-encoded twice. The console sends
// them so, because a proxy that strips a prefix decodes the path and merges its slashes, and a browser resolves "..".
func (r *request) undoSecondEscape() error {
	if r.Header.Get("X-Leveret-Escaped-Twice") != "1" {
		return nil
	}
	path, err := url.PathUnescape(r.URL.Path)
	if err != nil {
		return err
	}
	r.Request = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = path, r.URL.Path
	return nil
}
