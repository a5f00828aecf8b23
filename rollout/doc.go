// Package rollout brings a set of manifests into a cluster in order: phases, waves, hooks and pruning.
//
// Load reads manifests into a Set. A Runner then syncs it, as a state machine that never waits: Step does all that
// can be done now, and returns a State that says what it waits for. Whoever stores that State can go on later, in
// another process, and no finished hook runs again. Run calls Step until the sync ends.
//
// Manifests steer their rollout with Argo CD's annotations, and with Helm's.
package rollout
