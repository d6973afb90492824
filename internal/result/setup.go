package result

// Version is the result of "version".
type Version struct {
	Version      string `json:"version"`
	LedgerFormat int    `json:"ledger_format"`
}

// Init is the result of "init".
type Init struct {
	WrittenPaths []string `json:"written"`
	// KeptPaths lists the files that already existed.
	KeptPaths []string   `json:"kept"`
	NextSteps []InitStep `json:"next"`
}

// InitStep is a manual step after "init". Command is empty if the step is not a shell command.
type InitStep struct {
	Purpose string `json:"purpose"`
	Command string `json:"command,omitempty"`
}

// Demo is the result of "demo".
type Demo struct {
	Steps []DemoStep `json:"steps"`
	// KeptDirectory is the sample repository. It is empty if the repository was deleted.
	KeptDirectory string `json:"kept,omitempty"`
}

// DemoStep is one command of the demo, with its output.
type DemoStep struct {
	Heading  string `json:"heading,omitempty"`
	Command  string `json:"command"`
	Output   string `json:"output"`
	ExitCode int    `json:"exit"`
}
