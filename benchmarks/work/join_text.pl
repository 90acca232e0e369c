# Builds strings and lists piece by piece, as a report generator does, so that most calls of the allocator are realloc.
use strict;
use warnings;

my $total = 0;
for my $report (1 .. 15) {
    my (%lines, %amounts);
    for my $order (1 .. 20000) {
        my $customer = $order * 7919 % 1000;
        $lines{$customer} .= "order $order of report $report, ";
        push @{ $amounts{$customer} }, $order % 100;
    }
    $total += length($lines{$_}) + @{ $amounts{$_} } for keys %lines;
}
print "$total\n";
