package main

import (
	"fmt"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/textfile"
)

const maxKeysFile = 1 << 20

// sealFlags are how pub is told to seal fields.
type sealFlags struct {
	to []string
	client.Sealing
}

func (f *sealFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.to, "encrypt-to", nil, "seal fields for this `AGE` recipient, or for those in this file; repeatable")
	cmd.Flags().StringSliceVar(&f.Seal, "seal", nil, "for --encrypt-to, the `FIELDS` to seal, as dotted paths; every event must have them (default all)")
	cmd.Flags().StringSliceVar(&f.Clear, "clear", nil, "for --encrypt-to, seal all but these `FIELDS`")
}

// parse takes an empty value for a mistake, such as a variable that was never set.
func (f *sealFlags) parse(cmd *cobra.Command) error {
	if !cmd.Flags().Changed("encrypt-to") {
		return needs(cmd, "encrypt-to", "seal", "clear")
	}
	for name, fields := range map[string][]string{"seal": f.Seal, "clear": f.Clear} {
		for i := range fields {
			fields[i] = strings.TrimSpace(fields[i])
		}
		if cmd.Flags().Changed(name) && len(fields) == 0 || slices.Contains(fields, "") {
			return badInputf("--%s has an empty field; write it like --%[1]s name,address.street", name)
		}
	}
	if f.Seal != nil && f.Clear != nil {
		return badInputf("--clear seals all other fields, so it cannot go with --seal; choose one")
	}
	for i, text := range f.to {
		recipients, err := readRecipients(strings.TrimSpace(text))
		if err != nil {
			return badInputf("--encrypt-to, number %d: %w", i+1, err)
		}
		f.Recipients = append(f.Recipients, recipients...)
	}
	if f.Seal == nil && f.Clear == nil {
		note("Every field is sealed, so filters see none; choose with --seal or --clear.")
	}
	return nil
}

// readRecipients never repeats what may be a secret key, given by mistake.
func readRecipients(keyOrFile string) ([]age.Recipient, error) {
	const fix = "use the age1… line that `age-keygen -y` prints, or a file of such lines"
	text, err := readKeys(keyOrFile)
	if err != nil {
		text = keyOrFile
	}
	switch {
	case strings.Contains(text, secretKeyMark):
		return nil, fmt.Errorf("this is a secret key; %s", fix)
	case strings.HasPrefix(text, "ssh-") || strings.Contains(text, "\nssh-"):
		return nil, fmt.Errorf("SSH keys are not supported; %s", fix)
	case err != nil && !strings.HasPrefix(text, "age1"):
		return nil, fmt.Errorf("%w; %s", err, fix)
	}
	recipients, err := age.ParseRecipients(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s; %s", printable(fmt.Sprintf("%.200s", err)), fix)
	}
	return recipients, nil
}

// readKeys returns a file's lines without the space around them, which age would refuse.
func readKeys(path string) (string, error) {
	text, err := textfile.ReadFile(path, maxKeysFile)
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	return strings.Join(lines, "\n"), err
}

// sealer returns nil if nothing is to be sealed.
func (f *sealFlags) sealer(c *client.Client) (*client.Sealer, error) {
	if f.to == nil {
		return nil, nil
	}
	sealer, err := c.NewSealer(f.Sealing)
	if err != nil {
		return nil, badInput{err}
	}
	return sealer, nil
}
