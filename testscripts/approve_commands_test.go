package testscripts

import (
	"crypto/ed25519"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/ssh"
	sshagent "golang.org/x/crypto/ssh/agent"
)

// generate-key NAME writes an SSH key pair to $WORK/NAME and $WORK/NAME.pub, and sets $NAME to the public key.
func cmdGenerateKey(ts *testscript.TestScript, _ bool, args []string) {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	ts.Check(err)
	block, err := ssh.MarshalPrivateKey(privateKey, "")
	ts.Check(err)
	sshKey, err := ssh.NewPublicKey(publicKey)
	ts.Check(err)
	authorizedKey := ssh.MarshalAuthorizedKey(sshKey)
	path := filepath.Join(ts.Getenv("WORK"), args[0])
	ts.Check(os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	ts.Check(os.WriteFile(path+".pub", authorizedKey, 0o600))
	ts.Setenv(args[0], strings.TrimSpace(string(authorizedKey)))
}

// start-ssh-agent FILE starts an in-process ssh-agent with the private key in FILE, deletes FILE and sets $SSH_AUTH_SOCK.
func cmdStartSSHAgent(ts *testscript.TestScript, _ bool, args []string) {
	key, err := ssh.ParseRawPrivateKey([]byte(ts.ReadFile(args[0])))
	ts.Check(err)
	keyring := sshagent.NewKeyring()
	ts.Check(keyring.Add(sshagent.AddedKey{PrivateKey: key}))
	ts.Check(os.Remove(ts.MkAbs(args[0])))
	listener, err := net.Listen("unix", filepath.Join(createSocketDir(ts), "socket"))
	ts.Check(err)
	ts.Defer(func() { listener.Close() })
	ts.Setenv("SSH_AUTH_SOCK", listener.Addr().String())
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_ = sshagent.ServeAgent(keyring, conn) // returns an error when the client disconnects
			}()
		}
	}()
}

// createSocketDir returns a temporary directory outside $WORK, whose path is too long for a Unix socket.
func createSocketDir(ts *testscript.TestScript) string {
	dir, err := os.MkdirTemp("", "socket")
	ts.Check(err)
	ts.Defer(func() { _ = os.RemoveAll(dir) })
	return dir
}
