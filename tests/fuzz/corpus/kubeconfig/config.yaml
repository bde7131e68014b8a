current-context: a
contexts: [{name: a, context: {cluster: c, user: u, namespace: n}}, {name: b}]
clusters: [{name: c, cluster: {server: "https://example.com", certificate-authority: ca.pem}}]
users:
  - name: u
    user: {tokenFile: ../token, exec: {command: bin/login, args: null}}
