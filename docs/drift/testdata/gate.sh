mkdir -p .ai/repo ~/.ssh
public_key=$(generate-key ~/.ssh/id_ed25519)
{
	sed -n '/The examples below share/,/^### A paid/p' "$TESTDATA/../../gate.md" | sed '1,/^```yaml/d; /^```/,$d'
	echo "approvers: {lead: $public_key}"
} > .ai/repo/policy.yaml
git add -A && git commit -m Policy && git push
git switch -c ranking
git config user.name agent
majordomus gate eval.run --cost 12
# next
majordomus gate deploy.production -- ./deploy.sh v2.4.0 || [ $? -eq 15 ]
