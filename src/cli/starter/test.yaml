# yaml-language-server: $schema=.schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: greets
spec:
  steps:
    - name: a Greeting gets its ConfigMap
      apply:
        - {apiVersion: example.com/v1, kind: Greeting, metadata: {name: hello}, spec: {name: world}}
      expect:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: hello}, data: {message: "Hello, world!"}}
        - apiVersion: example.com/v1
          kind: Greeting
          metadata: {name: hello}
          status:
            conditions: [{type: Ready, status: "True"}]
    - name: an edit by someone else is put back
      patch:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: hello}, data: {message: Goodbye}}
      expect:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: hello}, data: {message: "Hello, world!"}}
