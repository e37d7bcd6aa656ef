nnspec: 1
name: child
extends: parent.yaml
imports: [parts.yaml]
params: {classes: 3}
edits:
  Residual.act:
    insert:
      gate: {op: Gate}
