source: {kind: table, path: /elsewhere/pairs.jsonl, input: [first, second], target: same}
input: {kind: bytes}
