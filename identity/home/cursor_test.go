package home

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func FuzzCursor(f *testing.F) {
	f.Add([]byte(`{"format":1,"type":"quake","cursor":{"since":"5","positions":[{"log":"AAAAAAAAAAA=","stamp":"7","event":3}]}}`))
	file := &CursorFile{path: filepath.Join(f.TempDir(), "pager.json"), eventType: "quake"}
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(file.path, text, fileMode); err != nil {
			t.Fatal(err)
		}
		cursor, err := file.read()
		if err != nil {
			return
		} else if cursor == nil {
			t.Fatal("a file was taken for a new name")
		}
		if err := file.Save(*cursor); err != nil {
			t.Fatal(err)
		}
		if again, err := file.read(); err != nil || again.Since != cursor.Since || !slices.Equal(again.Positions, cursor.Positions) {
			t.Fatalf("%+v came back as %+v, %v", cursor, again, err)
		}
	})
}
