package admin

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/leveretmq/leveret/internal/audit"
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
	s.broker.Audit().Record(r.event(audit.DefinitionsExported, ""))
	if name := r.query.Get("download"); name != "" {
		r.response.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	return r.reply(export)
}

// maxOperatorUploadBytes bounds an import through the control socket, whose user could as well name the file at a start.
const maxOperatorUploadBytes = 1 << 30

// upload returns the body or, of a form, the field named file.
func (r *request) upload() ([]byte, error) {
	limit := int64(maxBodyBytes)
	if r.who.IsOperator() {
		limit = maxOperatorUploadBytes
	}
	if err := r.limitBody(limit); err != nil {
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

// applyUpload imports the request's definitions in a change that ends with the given error, which undoes it unless nil.
func (s *Server) applyUpload(r *request, ending error) (report *definitions.Report, err error) {
	data, err := r.upload()
	if err != nil {
		return nil, err
	}
	parsed, err := definitions.Parse(data)
	if err != nil {
		return nil, err
	}
	apply := r.keepingAnAdministrator(func(c *broker.Change) (created bool, err error) {
		report, err = parsed.Apply(c, r.names["vhost"], r.who.Owner())
		return false, err
	})
	err = s.change(r, func(c *broker.Change) error {
		if _, err := apply(c); err != nil {
			return err
		}
		c.Record(r.event(audit.DefinitionsImported, ""), "entries", report.Imported.String())
		return ending
	})
	return report, err
}

func (s *Server) importDefinitions(r *request) error {
	report, err := s.applyUpload(r, nil)
	if err != nil {
		return err
	}
	for _, note := range report.Notes {
		s.options.Logger.Warn("imported with a difference", "note", note)
	}
	if r.flag("notes") {
		return r.send(http.StatusOK, report)
	}
	return r.done(nil)
}

var errOnlyChecking = errors.New("the definitions were only checked")

// checkDefinitions answers as an import would, and changes nothing.
func (s *Server) checkDefinitions(r *request) error {
	report, err := s.applyUpload(r, errOnlyChecking)
	if !errors.Is(err, errOnlyChecking) {
		return err
	}
	return r.send(http.StatusOK, report)
}
