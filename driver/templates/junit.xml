<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="kerf check" {{ self.counts(all)|safe }}>
{%- for suite in suites %}
  <testsuite name="{{ suite[0].entry }}" {{ self.counts(suite)|safe }}>
  {%- for case in suite %}
    <testcase classname="{{ case.entry }}" name="{% if case.name.is_empty() %}{{ case.entry }}{% else %}{{ case.name }}{% endif %}"
      {%- if let Some(at) = case.location %} file="{{ at.file }}" line="{{ at.line }}"{% endif %}>
    {%- let text = case.lines().join("\n") %}
    {%- if case.is_error() %}
      <error message="{{ case.message }}">{{ text }}</error>
    {%- else if case.fails %}
      <failure type="{{ case.standing.name() }}" message="{{ case.message }}">{{ text }}</failure>
    {%- else %}
      <system-out>{{ text }}</system-out>
    {%- endif %}
    </testcase>
  {%- endfor %}
  </testsuite>
{%- endfor %}
</testsuites>
