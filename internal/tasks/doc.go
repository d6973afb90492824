// Package tasks defines what a task is: how a name resolves to one, which usage
// belongs to it, when it starts and ends, and what its final status is.
package tasks
