"""`latentry clusters`."""

import json


def test_clusters_are_listed_with_their_names_traits_and_labels(command):
    clusters = json.loads(command("clusters", "customers", "--json").stdout)["clusters"]
    text = command("clusters", "customers@1").stdout
    assert text.startswith("customers@1 has 3 clusters.") and "By the label “region”: 100% “west”" in text
    for cluster in clusters:
        assert f"Cluster {cluster['cluster']} ({cluster['share']:.0%}): {cluster['name']}\n" in text
        assert all(f"  {trait['text']}\n" in text for trait in cluster["traits"])
