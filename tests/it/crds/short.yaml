# Values of `parent.crd`, by what both `check` and the API server say to them.
accepted:
  - fields:
      deployment: k8s.Deployment
      claims: "[]k8s.PersistentVolumeClaim"
      service: k8s.Service
      ingress: k8s.Ingress
      policy: k8s.NetworkPolicy
      scaler: k8s.HorizontalPodAutoscaler
      budget: k8s.PodDisruptionBudget
      secret: k8s.Secret
      binding: k8s.RoleBinding
      role: k8s.ClusterRole
      revision: k8s.ControllerRevision
      lease: k8s.Lease
      node: k8s.Node
      volume: k8s.PersistentVolume
      quota: k8s.ResourceQuota
      webhook: k8s.ValidatingWebhookConfiguration
      crd: k8s.CustomResourceDefinition
  - fields:
      resources: 'k8s.Container.resources | default={"limits": {"cpu": "500m"}}'
      tolerations: k8s.Pod.spec.tolerations | default=[]
      env: "[]k8s.EnvVar | listType=map listMapKey=name"
      selector: k8s.LabelSelector | immutable=true
      surge: k8s.IntOrString | default=25%
      size: k8s.Quantity | default=1Gi immutable=true
      since: k8s.Time | default=2020-01-01T00:00:00Z
    statusFields:
      last: k8s.Condition
      phase: string | default=Pending enum=Pending,Done
  - fields:
      range:
        $markers: validation="self.min <= self.max" message="min is above max" description="Two numbers."
        min: integer | default=1
        max: integer | default=3
      login: {user: string | required=true default=app, mode: string | default=a}
      logins: '[]Login | default=[{}] uniqueItems=true'
      disks: "[]Disk | listType=map listMapKey=id maxItems=8"
      byName: map[string]Disk | maxProperties=8
      namespace: {a-b.c/d__e: string | immutable=true, 1st: string | immutable=true}
      values: object | immutable=true default={}
      rest: any | default=[1]
    types:
      Login: {user: string | required=true default=app}
      Disk: {id: integer | required=true, class: string | immutable=true maxLength=63}
  - fields: {$markers: immutable=true, a: string}
  - fields: {}
  - fields: {replicas: integer | default=1, tags: "map[string]string", my-name: string}
    scale: {labelSelectorPath: status.selector}
    categories: [all, my-things]
    validations:
      - {rule: "self.metadata.name.startsWith('self.x(') || self.kind == \"it's\"", reason: FieldValueForbidden}
      - {rule: "!has(self.spec.tags.a) || self.spec.my__dash__name != r'\\'", fieldPath: ".spec.tags['a.b']"}
      - {rule: "!oldSelf.hasValue() || self.spec.replicas >= oldSelf.value().spec.replicas", optionalOldSelf: true}
      - {rule: self.spec.?replicas.orValue(0) < 9, messageExpression: "'too many for ' + self.kind"}
refused:
  - {fields: {a: "[]Id"}, types: {Id: {id: integer | immutable=true}}}
  - {fields: {a: "[]k8s.Toleration | listType=map listMapKey=key"}}
  - {fields: {a: "[]string | listType=map listMapKey=key"}}
  - {fields: {a: string | pattern=(?=a)}}
  - {fields: {a: {b: string, $markers: validation=has(self.c)}}}
  - {categories: [My.things]}
  - {scale: {specReplicasPath: .status.replicas}}
  - {scale: {statusReplicasPath: .spec.replicas}}
  - {scale: {labelSelectorPath: .metadata.name}}
  - {validations: [{rule: " "}]}
  - {validations: [{rule: "true", message: "a\nb"}]}
  - {validations: [{rule: "true", message: " "}]}
  - {validations: [{rule: "true", messageExpression: " "}]}
  - {validations: [{rule: "true", messageExpression: self.nothing}]}
  - {validations: [{rule: "true", optionalOldSelf: true}]}
  - {validations: [{rule: "true", fieldPath: spec}]}
  - {validations: [{rule: "true", fieldPath: .spec.a}]}
  - {validations: [{rule: "true", fieldPath: .metadata.name}]}
  - {validations: [{rule: has(self.spec.a)}]}
  - {validations: [{rule: has(self.metadata.labels)}]}
  - {validations: [{rule: "has(self.spec"}]}
  - {validations: [{rule: "self.kind == 'a"}]}
  - {fields: {size: integer}, validations: [{rule: self.size > 1}]}
