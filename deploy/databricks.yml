# One round of the crawl every 15 minutes. See docs/databricks.md.
bundle:
  name: lakecrawl

variables:
  store:
    description: catalog:NAME.SCHEMA, or a path in a Volume
  seeds:
    description: A seed file in a Volume, or a URL
  node_type:
    description: A node type of your cloud

sync:
  paths: [..]

artifacts:
  lakecrawl:
    type: whl
    path: ..
    build: uv build --wheel

resources:
  jobs:
    lakecrawl:
      name: lakecrawl
      max_concurrent_runs: 1
      schedule:
        quartz_cron_expression: 0 0/15 * * * ?
        timezone_id: UTC
      # Classic compute: tasks on serverless compute cannot reach the internet.
      job_clusters:
        - job_cluster_key: crawler
          new_cluster:
            spark_version: 17.3.x-scala2.13
            node_type_id: ${var.node_type}
            num_workers: 2
            data_security_mode: SINGLE_USER
      tasks:
        - task_key: inject
          job_cluster_key: crawler
          max_retries: 3
          min_retry_interval_millis: 300000
          libraries: [{ whl: ../dist/*.whl }]
          python_wheel_task:
            package_name: lakecrawl
            entry_point: lakecrawl
            parameters: [inject, "${var.seeds}", --store, "${var.store}"]
        - task_key: generate
          depends_on: [{ task_key: inject }]
          job_cluster_key: crawler
          max_retries: 3
          min_retry_interval_millis: 300000
          libraries: [{ whl: ../dist/*.whl }]
          python_wheel_task:
            package_name: lakecrawl
            entry_point: lakecrawl
            parameters: [generate, --segment, "run-{{job.run_id}}", --store, "${var.store}"]
        - task_key: fetch
          depends_on: [{ task_key: generate }]
          job_cluster_key: crawler
          max_retries: 3
          min_retry_interval_millis: 300000
          libraries: [{ whl: ../dist/*.whl }]
          python_wheel_task:
            package_name: lakecrawl
            entry_point: lakecrawl
            parameters: [fetch, --segment, "run-{{job.run_id}}", --store, "${var.store}"]
        - task_key: parse
          depends_on: [{ task_key: fetch }]
          job_cluster_key: crawler
          max_retries: 3
          min_retry_interval_millis: 300000
          libraries: [{ whl: ../dist/*.whl }]
          python_wheel_task:
            package_name: lakecrawl
            entry_point: lakecrawl
            parameters: [parse, --segment, "run-{{job.run_id}}", --store, "${var.store}"]
        - task_key: updatedb
          depends_on: [{ task_key: parse }]
          job_cluster_key: crawler
          max_retries: 3
          min_retry_interval_millis: 300000
          libraries: [{ whl: ../dist/*.whl }]
          python_wheel_task:
            package_name: lakecrawl
            entry_point: lakecrawl
            parameters: [updatedb, --segment, "run-{{job.run_id}}", --store, "${var.store}"]
        - task_key: pages
          depends_on: [{ task_key: updatedb }]
          job_cluster_key: crawler
          max_retries: 3
          min_retry_interval_millis: 300000
          libraries: [{ whl: ../dist/*.whl }]
          python_wheel_task:
            package_name: lakecrawl
            entry_point: lakecrawl
            parameters: [pages, --store, "${var.store}"]

targets:
  default:
    default: true
