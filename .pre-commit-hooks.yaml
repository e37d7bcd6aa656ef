- id: nnspec-check
  name: nnspec check
  description: Checks the shapes of every spec in the repository.
  entry: nnspec check
  # All of them, because a change to one spec can break those that extend or import it.
  args: [.]
  pass_filenames: false
  files: \.ya?ml$
  language: python

- id: nnspec-generate
  name: nnspec generate --check
  description: Fails if generated modules or posters are out of date.
  entry: nnspec generate --check
  pass_filenames: false
  always_run: true
  language: python
