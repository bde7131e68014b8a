jobset: {metadata: {name: j, uid: u}, status: {restarts: 2147483647}}
