package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/safefile"
	"github.com/weir-relay/weir/internal/tlscert"
)

const caFile = "ca.pem"

// ownCA returns, as PEM, the CA that the home's relay has or will have.
func ownCA(h *home.Home) ([]byte, error) {
	secret, err := h.CASecret()
	if err != nil {
		return nil, err
	}
	ca, err := tlscert.NewCA(secret)
	if err != nil {
		return nil, err
	}
	return ca.PEM(), nil
}

// saveCA leaves the CA in the home, and returns its file. It replaces no certificate of the user's.
func saveCA(h *home.Home) (path string, _ error) {
	text, err := ownCA(h)
	if err != nil {
		return "", err
	}
	for _, name := range []string{caFile, "weir-" + caFile} {
		if path, err = filepath.Abs(filepath.Join(h.Dir(), name)); err != nil {
			return "", err
		}
		switch old, err := os.ReadFile(path); {
		case bytes.Equal(old, text):
			return path, nil
		case errors.Is(err, fs.ErrNotExist) || tlscert.IsCA(old):
			return path, safefile.Replace(path, text)
		}
	}
	return "", fmt.Errorf("%s holds something else", path)
}

func exportCA(g *globals, h *home.Home) error {
	text, err := ownCA(h)
	if err != nil {
		return err
	}
	if h.Settings().Serve.TLSCert != "" {
		note("warning: the home's settings have tls_cert, so its relay does not use this CA; have clients trust that certificate's issuer")
	}
	if g.json {
		return printJSON(struct {
			PEM string `json:"pem"`
		}{string(text)})
	}
	_, err = os.Stdout.Write(text)
	return err
}
