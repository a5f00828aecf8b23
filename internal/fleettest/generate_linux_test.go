package fleettest

import (
	"fmt"
	"strings"
)

type files = map[string]string

// Each application has a namespace of its own name. In these manifests, $RELEASE is what a commit changes.
const (
	workload = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: web}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: web}
subjects: [{kind: ServiceAccount, name: web}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {release: $RELEASE, LOG_FORMAT: json, POOL_SIZE: "20", UPSTREAM: "http://orders.internal:8080"}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {password: not-a-real-one}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: None, selector: {app: web}, ports: [{name: http, port: 80, targetPort: http}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}}
spec:
  replicas: 1
  revisionHistoryLimit: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: web
      securityContext: {runAsNonRoot: true}
      containers:
        - name: web
          image: registry.example/web:$RELEASE
          ports: [{name: http, containerPort: 8080}]
          envFrom: [{configMapRef: {name: web}}]
          env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: web, key: password}}}]
          resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi}}
          readinessProbe: {httpGet: {path: /ready, port: http}}
          livenessProbe: {httpGet: {path: /alive, port: http}}
`
	// The sandbox never makes these healthy, so a fleet whose hooks wait for health has none.
	exposure = `---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}]}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
`
	// Each release runs two hooks, and prunes the notes of the one before.
	ceremony = `---
apiVersion: v1
kind: ConfigMap
metadata: {name: notes-$RELEASE}
---
apiVersion: v1
kind: Pod
metadata:
  name: migrate-$RELEASE
  annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/hook-delete-policy: "HookSucceeded,HookFailed"}
spec: {restartPolicy: Never, containers: [{name: main, image: migrate}]}
---
apiVersion: v1
kind: Pod
metadata: {name: check, annotations: {argocd.argoproj.io/hook: PostSync}}
spec: {restartPolicy: Never, containers: [{name: main, image: "check:$RELEASE"}]}
`
)

// A generator writes a monorepo whose applications are in turn Helm values, a Kustomize overlay and plain YAML.
type generator struct {
	apps  []string
	hooks bool
}

func at(release, manifests string) string { return strings.ReplaceAll(manifests, "$RELEASE", release) }

func (g generator) extras() string {
	if g.hooks {
		return ceremony
	}
	return exposure
}

func (g generator) shared() files {
	return files{
		"chart/Chart.yaml":         "{apiVersion: v2, name: web, version: 1.0.0}\n",
		"chart/templates/all.yaml": at("{{ .Values.release }}", workload+g.extras()),
		"base/kustomization.yaml":  "resources: [all.yaml]\n",
		"base/all.yaml":            at("none", workload),
	}
}

// files returns the files of one application at a release.
func (g generator) files(app int, release string) files {
	dir := "apps/" + g.apps[app] + "/"
	switch app % 3 {
	case 0:
		return files{dir + "values.yaml": "release: " + release + "\n"}
	case 1:
		return files{dir + "extras.yaml": at(release, g.extras()), dir + "kustomization.yaml": at(release, `
resources: [../../base, extras.yaml]
images: [{name: registry.example/web, newTag: $RELEASE}]
patches: [{patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {release: $RELEASE}}"}]
`)}
	default:
		return files{dir + "all.yaml": at(release, workload+g.extras())}
	}
}

func (g generator) application(app int, repoURL string) string {
	name := g.apps[app]
	source := "path: apps/" + name
	if app%3 == 0 {
		source = "path: chart, helm: {valueFiles: [../apps/" + name + "/values.yaml]}"
	}
	return fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s}
spec:
  project: default
  source: {repoURL: %q, targetRevision: main, %s}
  destination: {server: "https://kubernetes.default.svc", namespace: %[1]s}
  syncPolicy: {automated: {prune: true, selfHeal: true}}
`, name, repoURL, source)
}
