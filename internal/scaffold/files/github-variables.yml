      - name: Find the team's copy of majordomus
        if: vars.MAJORDOMUS_REPOSITORY == '' || vars.MAJORDOMUS_REF == ''
        run: |
          echo "::error::Set the Actions variables MAJORDOMUS_REPOSITORY (OWNER/NAME of your copy of majordomus) and MAJORDOMUS_REF (a tag or commit of it). If pull requests from forks cannot see them, delete this workflow and run: majordomus init --ci github --tool OWNER/NAME@REF"
          exit 1
      # The checkouts are sibling directories, so the pull request cannot affect the build.
      - uses: actions/checkout@v7
        with:
          path: change
      - uses: actions/checkout@v7
        with:
          repository: ${{ vars.MAJORDOMUS_REPOSITORY }}
          ref: ${{ vars.MAJORDOMUS_REF }}
          token: ${{ secrets.MAJORDOMUS_TOKEN || github.token }} # the secret is for a private copy
          persist-credentials: false
          path: tool
      - uses: ./tool
        with:
          directory: change
          release: ${{ vars.MAJORDOMUS_REPOSITORY }}@${{ vars.MAJORDOMUS_REF }}
          release-token: ${{ secrets.MAJORDOMUS_TOKEN || github.token }}
