apiVersion: v2
name: legate
description: Legate's servers, with one Ingress for the API, the UI and the nodes
type: application
version: 0.1.0
appVersion: 0.1.0
