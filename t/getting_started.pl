# Runs the SQL of docs/getting-started.md.
#
# Each sql block opens with a comment that names its server, and gets a connection of
# its own.  Words such as SHARD1_HOST are replaced by the test's values.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw(start_node);

my %nodes = (
	'the coordinator' => start_node('coordinator'),
	'shard 1'         => start_node('shard1'),
	'shard 2'         => start_node('shard2')
);
my %values = (
	SHARD1_HOST    => $nodes{'shard 1'}->host,
	SHARD1_PORT    => $nodes{'shard 1'}->port,
	SHARD2_HOST    => $nodes{'shard 2'}->host,
	SHARD2_PORT    => $nodes{'shard 2'}->port,
	SHARD_USER     => $nodes{'shard 1'}->safe_psql('postgres', 'SELECT current_user'),
	SHARD_PASSWORD => 'unused'
);
my $page   = slurp_file("$FindBin::RealBin/../docs/getting-started.md");
my $output = '';

for my $block ($page =~ /^```sql\n(.*?)^```$/msg)
{
	my ($server) = $block =~ /\A-- on (the coordinator|shard [12])\n/
	  or die "this block does not say where it runs:\n$block";

	$block =~ s/\b(SHARD\d?_[A-Z]+)\b/$values{$1} \/\/ die "unknown placeholder $1"/ge;
	$output .= $nodes{$server}->safe_psql('postgres', $block) . "\n";
}

note $output;
like($output, qr/px_batch_rescan=true/,      'EXPLAIN shows the mode');
like($output, qr/Keys Sent: [1-9]/,          'and keys that were sent');
like($output, qr/^preload\|pxrescan\|ok\|/m, 'pxrescan_check() finds the preload');
like($output, qr/^server\|shard$_\|ok\|/m,   "and shard $_") for 1, 2;
unlike($output, qr/\|(?:warning|error|unknown)\|/, 'and nothing wrong');
like($output, qr/^shard$_\|[1-9]\d*\|[1-9]/m, "pxrescan_stats counts shard $_") for 1, 2;
is(
	$nodes{'the coordinator'}
	  ->safe_psql('postgres', 'SELECT keys_sent FROM pxrescan_stats'),
	"500\n500",
	'and shows that to another connection'
);

done_testing();
