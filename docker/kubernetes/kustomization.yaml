apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - autoscaling.yaml
images:
  - name: sigmakin
    newName: registry.example.org/sigmakin # where you pushed the image
    newTag: cuda13
