# Remote files -> local copies.
