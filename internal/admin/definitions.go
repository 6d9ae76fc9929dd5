package admin

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
)

func (s *Server) exportDefinitions(r *request) (err error) {
	var export *definitions.Definitions
	if r.vhost == nil {
		export, err = definitions.Export(s.broker, s.options.Version)
	} else {
		export, err = definitions.ExportVHost(r.vhost, s.options.Version)
	}
	if err != nil {
		return err
	}
	if name := r.query.Get("download"); name != "" {
		r.response.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	return r.reply(export)
}

// upload returns the body or, of a form, the field named file.
func (r *request) upload() ([]byte, error) {
	if err := r.limitBody(maxBodyBytes); err != nil {
		return nil, err
	}
	form, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		return io.ReadAll(r.Body)
	}
	for err == nil {
		var part *multipart.Part
		if part, err = form.NextPart(); err == nil && part.FormName() == "file" {
			return io.ReadAll(part)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the form has no field named file")
	}
	return nil, err
}

func (s *Server) importDefinitions(r *request) error {
	data, err := r.upload()
	if err != nil {
		return err
	}
	parsed, err := definitions.Parse(data)
	if err != nil {
		return err
	}
	var notes []string
	err = s.broker.Administer(func(c *broker.Change) (err error) {
		notes, err = parsed.Apply(c, r.names["vhost"], r.user.Name)
		return err
	})
	if err != nil {
		return err
	}
	for _, note := range notes {
		s.options.Logger.Warn("imported with a difference", "note", note)
	}
	if r.flag("notes") {
		return r.reply(object{"notes": append([]string{}, notes...)})
	}
	return r.done(nil)
}
